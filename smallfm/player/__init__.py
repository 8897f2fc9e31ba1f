"""The canvas renderer. Python packs a frame bundle for each slider value; JavaScript plays it."""
