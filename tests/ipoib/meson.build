ipoib_core = declare_dependency(sources: ipoib_core_sources, dependencies: [util, isal])

test(
  'ipoib-formats',
  executable('test_formats', 'test_formats.c', dependencies: [test_support, ipoib_core]),
  suite: ['ipoib', 'sanitize'],
)

actor = executable('actor', 'actor.c', dependencies: [device_rig, ipoib_core])
ipoib_environment = {'ADVERB': adverb_program.full_path(), 'ACTOR': actor.full_path()}
ipoib_script = {'depends': [adverb_program, actor], 'timeout': 600, 'priority': 1}
# It has one thread of its own, which leaves ThreadSanitizer nothing to find.
ipoib_sanitize = get_option('b_sanitize') == 'thread' ? [] : ['sanitize']
ipoib_network = find_program('network.sh')
ipoib_on_shm = ipoib_script + {'env': ipoib_environment}
ipoib_on_roce = ipoib_script + {'env': ipoib_environment + {'WIRE_MTU': '1500'}, 'suite': 'udp'}

test('ipoib-command', find_program('command.sh'), suite: ['ipoib'] + ipoib_sanitize, kwargs: ipoib_on_shm)
test('ipoib-network', ipoib_network, suite: ['ipoib'] + ipoib_sanitize, kwargs: ipoib_on_shm)
test('ipoib-network-long', ipoib_network, args: '--long', suite: ['long'] + ipoib_sanitize, kwargs: ipoib_on_shm)
test('ipoib-network-roce', ipoib_network, kwargs: ipoib_on_roce)
test('ipoib-network-long-roce', ipoib_network, args: '--long', kwargs: ipoib_on_roce)
