test(
  'hosts-link',
  on_udp,
  args: executable('test_link', 'test_link.c', dependencies: [device_rig, roce_rig]),
  suite: ['hosts', 'sanitize'],
  timeout: 300,
)

# The stock programs do not bring the runtime that a sanitized preload needs.
if get_option('b_sanitize') != 'none'
  subdir_done()
endif

test('hosts-command', find_program('command.sh'), kwargs: stock + {'suite': 'hosts'})
test('hosts-command-long', find_program('command.sh'), args: '--long', kwargs: stock + {'suite': 'long'})

stock_commands = {}
foreach type : ['rc', 'uc', 'ud', 'srq', 'xsrq']
  stock_commands += {'pingpong-' + type: [files('../stock/pingpong.sh'), type]}
endforeach
foreach operation : ['send', 'write', 'read', 'atomic']
  foreach kind : ['lat', 'bw']
    stock_commands += {
      'perftest-@0@-@1@'.format(operation, kind): [
        files('../stock/perftest.sh'),
        hasty_clock,
        operation,
        kind,
      ],
    }
  endforeach
endforeach
foreach part : ['multicast', 'perftest', 'pings', 'rsockets', 'tools']
  stock_commands += {'cm-' + part: [files('../cm/stock.sh'), hasty_clock, part]}
endforeach
foreach script : middleware_scripts
  stock_commands += {script: [script in ['alltoall', 'mpi'] ? ['--hosts', '4'] : [], files('../middleware' / script + '.sh')]}
endforeach

# Each way between the hosts, and the programs that take it.
ways = {
  'ipv4': [[], stock_commands.keys()],
  'ipv6': [['--ipv6', '--mtu', '4096'], ['pingpong-rc', 'pingpong-uc', 'pingpong-ud', 'pingpong-xsrq', 'cm-pings', 'cm-multicast']],
  'narrow': [['--mtu', '256'], ['pingpong-rc', 'pingpong-ud']],
  'loss': [with_loss, ['pingpong-rc', 'pingpong-srq', 'pingpong-xsrq', 'perftest-send-bw', 'perftest-write-bw', 'perftest-read-bw', 'perftest-atomic-bw', 'cm-pings', 'cm-tools', 'cm-rsockets']],
}

between = find_program('between.sh')

foreach way, plan : ways
  foreach name : plan[1]
    test(
      'between-@0@-@1@'.format(name, way),
      between,
      args: [plan[0], stock_commands[name]],
      env: middleware_environment,
      depends: middleware_needs,
      suite: 'udp',
      timeout: 300,
    )
  endforeach
endforeach
