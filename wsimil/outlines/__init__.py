"""What people draw on slides: ASAP XML, ImageScope XML and QuPath GeoJSON, as shapes in level-0 pixels."""
