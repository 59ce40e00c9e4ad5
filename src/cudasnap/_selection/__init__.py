"""Choosing one set of components that work together. Nothing here touches the machine."""
