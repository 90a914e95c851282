ipoib_core_sources = files('core/address.c', 'core/discovery.c', 'core/ip.c')
ipoib_sources = ipoib_core_sources + files(
  'channel.c',
  'datagram.c',
  'dial.c',
  'host/groups.c',
  'host/netlink.c',
  'host/tun.c',
  'input.c',
  'interface.c',
  'neighbour.c',
  'output.c',
  'packet.c',
  'port.c',
  'sender.c',
  'settings.c',
)
