"""The ROS 2 nodes and the graphs that connect them."""
