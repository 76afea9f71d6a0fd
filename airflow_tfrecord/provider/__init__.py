"""What Airflow loads or is asked for: the plugin, Connections, the site's defaults, lineage and links."""
