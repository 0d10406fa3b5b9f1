"""Parts of self-contained HTML reports: no script, no font and no image is fetched."""
