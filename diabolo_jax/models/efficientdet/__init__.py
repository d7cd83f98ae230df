"""EfficientDet D0 to D7, as `effdet` implements them. `detector.py` joins the parts."""
