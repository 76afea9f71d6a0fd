site_name: airflow-tfrecord
theme:
  name: readthedocs
  highlightjs: false
# The site can then be opened from the disk.
use_directory_urls: false
hooks: [docs/top_pages.py]
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
nav:
  - Home: index.md
  - Start:
      - Quick start: quickstart.md
      - Previews and queries: looking.md
      - Recipes: recipes.md
      - Moving from a TFDS builder: from-tfds.md
  - Read your data:
      - Sources: sources.md
      - Databases and lakehouse tables: tables.md
      - Text and chat: text.md
      - Images and audio: media.md
      - Types: types.md
  - Shape it:
      - Steps: steps.md
      - Joins, windows and groups: query.md
      - Splits: splits.md
      - Transforms: transform.md
  - Run it every night:
      - Airflow: airflow.md
      - Schedules and backfills: scheduling.md
      - From one version to the next: versions.md
      - Statistics and checks: checks.md
      - The page: page.md
      - Runbook: runbook.md
  - Use a version:
      - Reading: reading.md
      - Other outputs: export.md
      - Promoting and withdrawing: lifecycle.md
      - Private data and erasing: privacy.md
  - Run it for a team:
      - Storage: storage.md
      - Clusters: clusters.md
      - Large builds: scale.md
      - Sharing across teams: reuse.md
  - Look something up:
      - Reference: reference.md
      - Guarantees: guarantees.md
      - Limits: limits.md
      - Performance: performance.md
      - Changelog: changelog.md
  - Work on the code:
      - Architecture: architecture.md
      - Contributing: contributing.md
