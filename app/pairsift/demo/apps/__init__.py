"""The demo's apps. Each is a state machine of frozen states that draw themselves and declare their transitions."""
