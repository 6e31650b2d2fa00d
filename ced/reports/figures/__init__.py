"""The figures. Each yields nothing if the runs give nothing to draw, and Matplotlib loads only to draw."""
