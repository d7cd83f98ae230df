"""Array functions without weights: boxes, NMS, and each tuned kernel beside its plain form."""
