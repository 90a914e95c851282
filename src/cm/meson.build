cm_core_sources = files('core/exchange.c', 'core/index.c', 'core/message.c', 'core/steps.c')
cm_sources = cm_core_sources + files(
  'address.c',
  'attributes.c',
  'bind.c',
  'channel.c',
  'connect.c',
  'host/line.c',
  'host/names.c',
  'host/ports.c',
  'id.c',
  'ip_header.c',
  'manager.c',
  'multicast.c',
)
