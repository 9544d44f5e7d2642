"""The page, chart and table parts that all HTML reports share."""
