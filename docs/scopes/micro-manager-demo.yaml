# Micro-Manager's simulated devices. docs/drivers.md says where to get the .cfg file.
micro_manager:
  config: MMConfig_demo.cfg
camera:
  field: centre
  scale: 1
  white_count: 65535
limits:
  x_um: [0, 10000]
  y_um: [0, 10000]
