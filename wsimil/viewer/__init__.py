"""The zoomable viewer: a small server on 127.0.0.1, for the page in `pages/viewer.html`."""
