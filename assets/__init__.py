"""The game's six pictures, and the script that draws them."""
