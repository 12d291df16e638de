"""The networks themselves: their settings and their layers."""
