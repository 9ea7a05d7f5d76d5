"""HTML pages and their templates. They load nothing from the internet, and whatever is put into them stays text."""
