"""The intermediate representation of a model, and how text becomes one."""
