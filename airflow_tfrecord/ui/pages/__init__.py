"""What each page shows. Each module fills the template of its name."""
