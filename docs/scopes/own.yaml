# Your own instrument. Opening this scope runs the file that it names.
instrument: own_scope.py:OwnScope
camera:
  field: centre
  scale: 1
limits:
  x_um: [0, 25000]
  y_um: [0, 25000]
