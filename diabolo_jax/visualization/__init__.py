"""Results to look at: pictures, videos, label sheets and Label Studio tasks."""
