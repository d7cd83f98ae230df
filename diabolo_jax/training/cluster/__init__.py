"""The processes that share a run: how they find each other, agree, and end."""
