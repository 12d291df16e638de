"""The claim graph as a picture: its layout and the routes of its edges."""
