"""The dynamic model in state-space form: its parameters, its filter and its likelihood."""
