project(
  'adverb',
  'c',
  version: '0.2.0',
  license: 'MIT',
  meson_version: '>=1.0.0',
  default_options: [
    'c_std=gnu11',
    'buildtype=debugoptimized',
    'b_lto=true',
    'warning_level=2',
    'libdir=lib',
    'pkgconfig.relocatable=true',
  ],
)

cc = meson.get_compiler('c')
version_parts = meson.project_version().split('.')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DADVERB_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments(
    '-Wconversion',
    '-Wshadow',
    '-Wstrict-prototypes',
    '-Wmissing-prototypes',
    '-Wformat=2',
    '-Wundef',
    '-Wvla',
    '-Wwrite-strings',
    # ThreadSanitizer does not model fences; ours order memory shared between processes.
    '-Wno-tsan',
    # Vector loads of freshly stored fields stall the fast paths (see util/bytes.h).
    '-fno-tree-slp-vectorize',
    '-fno-semantic-interposition',
  ),
  language: 'c',
)

threads = dependency('threads')
isal = dependency('libisal')
jansson = dependency('jansson')
mnl = dependency('libmnl')
cc.has_header('valgrind/memcheck.h', required: true)
pmix = dependency('pmix', required: get_option('pmix'), include_type: 'system')
libfabric = dependency('libfabric', required: get_option('libfabric'), include_type: 'system')
ibverbs = dependency('libibverbs')
# The device lands in other people's processes and must not bring a libibverbs along.
ibverbs_headers = ibverbs.partial_dependency(compile_args: true, includes: true)
public_includes = include_directories('include')
internal_includes = include_directories('include', 'src')

subdir('src/util')
subdir('src/diagnose')
subdir('src/link')
subdir('src/device')
subdir('src/cm')
subdir('src/msg')
subdir('src/ipoib')
subdir('src/preload')
subdir('src/cli')

python = import('python').find_installation(required: get_option('wheel'), pure: false)
# A wheel has no symbolic links, so there a library's file has its soname.
library_install = {'install': true} + (get_option('wheel')
  ? {'soversion': version_parts[0], 'install_dir': python.get_install_dir(subdir: 'adverb')}
  : {'version': meson.project_version()})

# The products are defined here so that they land side by side in the build's root, as installed.
version_script = '-Wl,--version-script=' + meson.project_source_root() + '/packaging/'
device_library = shared_library(
  'adverb-device',
  device_sources + link_sources + cm_sources + diagnose_sources,
  dependencies: [util, ibverbs_headers, isal],
  # Its thread may outlast the program's last use of it.
  link_args: ['-Wl,-z,nodelete', version_script + 'adverb-device.map'],
  link_depends: 'packaging/adverb-device.map',
  gnu_symbol_visibility: 'hidden',
  kwargs: library_install,
)
device = declare_dependency(
  link_with: device_library,
  include_directories: public_includes,
  dependencies: ibverbs_headers,
)

adverb_library = shared_library(
  'adverb',
  msg_sources,
  dependencies: [util, device, ibverbs, isal],
  # An endpoint's thread may outlast dlclose(). Lazy binding needs more stack than a coroutine has.
  link_args: ['-Wl,-z,nodelete', '-Wl,-z,now', version_script + 'adverb.map'],
  link_depends: 'packaging/adverb.map',
  gnu_symbol_visibility: 'hidden',
  kwargs: library_install,
  install_rpath: '$ORIGIN',
)
adverb = declare_dependency(link_with: adverb_library, include_directories: public_includes)

subdir('python')
if get_option('wheel')
  subdir_done()
endif

preload_library = shared_library(
  'adverb-preload',
  preload_sources,
  dependencies: [util, device],
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_rpath: '$ORIGIN',
)

adverb_program = executable(
  'adverb',
  cli_sources + ipoib_sources + diagnose_shared_sources,
  c_args: pmix.found() ? '-DHAVE_PMIX' : [],
  dependencies: [util, device, adverb, isal, jansson, mnl, pmix.partial_dependency(compile_args: true, includes: true)],
  install: true,
  install_rpath: '$ORIGIN' / '..' / get_option('libdir'),
)

if libfabric.found()
  subdir('src/fabric')
endif
subdir('examples')
subdir('bench')
subdir('packaging')

cmocka = dependency('cmocka', required: get_option('tests'))
seccomp = dependency('libseccomp', required: get_option('tests'))
if cmocka.found() and seccomp.found()
  subdir('tests')
endif

install_headers('include/adverb.h')
install_headers('include/adverb/cm.h', 'include/adverb/device.h', subdir: 'adverb')
