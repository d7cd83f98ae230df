"""Interactions that a user asks for in words."""
