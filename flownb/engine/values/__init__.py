"""The user's own objects: copying them, and taking back what steps have done to them."""
