"""The JSON API. The app discovers the `router` of each module here and mounts it under /api."""
