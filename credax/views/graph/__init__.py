"""The claim graph as a picture: its layout, the routes of its edges, and its plot."""
