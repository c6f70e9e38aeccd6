"""The counters: settings, the lock, and all-or-nothing updates."""
