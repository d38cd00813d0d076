"""From cardiac images to contours: views, segmentation and its checks."""
