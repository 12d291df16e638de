"""Running many different circuits side by side on a device."""
