"""HTML pages and htmx fragments. The app discovers the `router` of each module here."""
