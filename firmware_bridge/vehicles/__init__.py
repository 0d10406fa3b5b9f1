"""The vehicle files and DBCs that ship with eyesup."""
