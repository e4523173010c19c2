"""Reading and writing without loss: tables, settings, downloads, caches and the tasks that fill them."""
