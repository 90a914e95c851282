/* adverb ipoib: its options, and its signals. */
#include "ipoib/ipoib.h"
#include "cli/command.h"
#include "util/error.h"
#include "util/items.h"
#include "util/words.h"

#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/signalfd.h>

static int take_name(struct ipoib_settings *settings, const char *name)
{
	settings->name = name;
	if (!*name || strlen(name) >= IFNAMSIZ || strpbrk(name, "/: \t\n"))
		return fail(EINVAL, "'%.40s' is no interface name: use 1 to %d letters and digits",
			    name, IFNAMSIZ - 1);
	return 0;
}

static int take_address(struct ipoib_settings *settings, const char *text)
{
	char copy[INET6_ADDRSTRLEN + 16], *length = copy;
	uint8_t bytes[16];
	uint64_t bits = 0;

	snprintf(copy, sizeof(copy), "%s", text);

	const char *address = item_trim(strsep(&length, "/"));
	const bool is_ipv4 = !strchr(address, ':');

	if (inet_pton(is_ipv4 ? AF_INET : AF_INET6, address, bytes) != 1 || !length ||
	    word_number(length, 1, is_ipv4 ? 32 : 128, &bits))
		return fail(EINVAL,
			    "'%.60s' is no address with a prefix length, such as 10.0.0.1/24 or "
			    "fd00::1/64",
			    text);

	const struct ip_prefix prefix = { is_ipv4 ? ip_from_ipv4(bytes) : ip_from_ipv6(bytes),
					  (uint8_t)bits };

	if (ip_is_multicast(&prefix.address) || ip_is_unspecified(&prefix.address) ||
	    ip_is_ipv4(&prefix.address) != is_ipv4)
		return fail(EINVAL, "'%.60s' is not the address of one host", text);
	if (settings->address_count == HOST_ADDRESSES_MAX)
		return fail(EINVAL, "an interface has at most %d", HOST_ADDRESSES_MAX);
	settings->addresses[settings->address_count++] = prefix;
	return 0;
}

static int take_option(struct ipoib_settings *settings, int option, char *value)
{
	uint64_t number = 0;
	int ret;

	switch (option) {
	case 'n':
		return take_name(settings, value);
	case 's':
		settings->netns = value;
		return *value ? 0 : fail(EINVAL, "the name is empty");
	case 'a':
		return take_address(settings, value);
	case 'm':
		ret = word_choose(value, (const char *const[]){ "connected", "datagram", NULL });
		settings->is_connected = ret == 0;
		return ret;
	case 'p':
		ret = word_number(value, 1, UINT16_MAX, &number);
		settings->pkey = (uint16_t)number;
		return number == 0x8000 ? fail(EINVAL, "'%.40s' names no partition", value) : ret;
	case 'g':
		ret = word_number(value, 0, UINT8_MAX, &number);
		settings->gid_index = (uint8_t)number;
		return ret;
	default:
		return ipoib_tune(settings, value);
	}
}

static struct ipoib_settings parse_settings(int argc, char **argv)
{
	static const struct option options[] = {
		{ "name", required_argument, NULL, 'n' },
		{ "netns", required_argument, NULL, 's' },
		{ "address", required_argument, NULL, 'a' },
		{ "mode", required_argument, NULL, 'm' },
		{ "pkey", required_argument, NULL, 'p' },
		{ "gid", required_argument, NULL, 'g' },
		{ "tune", required_argument, NULL, 't' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	struct ipoib_settings settings = ipoib_defaults();

	for (int code; (code = next_option(argc, argv, options, OPTIONS_ANYWHERE)) != -1;) {
		if (take_option(&settings, code, optarg) < 0)
			die(EXIT_USAGE, "--%s: %s", option_name(options, code), error_sentence());
	}
	refuse_arguments_from(optind, argc, argv);
	return settings;
}

static int ipoib_main(int argc, char **argv)
{
	const struct ipoib_settings settings = parse_settings(argc, argv);
	sigset_t endings;

	sigemptyset(&endings);
	sigaddset(&endings, SIGINT);
	sigaddset(&endings, SIGTERM);
	sigprocmask(SIG_BLOCK, &endings, NULL);

	const int stop = signalfd(-1, &endings, SFD_CLOEXEC);

	if (stop < 0)
		die(EXIT_FAILURE, "cannot wait for signals: %m");

	struct interface *interface = interface_open(&settings);

	if (!interface)
		die(EXIT_FAILURE, "%s", error_sentence());
	say("%s", interface_describe(interface));

	const int ret = interface_run(interface, stop);

	if (ret)
		say("%s", error_sentence());
	interface_close(interface);
	return ret ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command ipoib_command = {
	.name = "ipoib",
	.summary = "carry IP over the software device, on a TUN interface",
	.help = "Usage: adverb ipoib [OPTION]...\n"
		"Create an interface, carry its packets as IP over InfiniBand, and remove it at\n"
		"SIGINT or SIGTERM. It needs root, or CAP_NET_ADMIN.\n\n"
		"  --name NAME        the interface (ib0)\n"
		"  --netns NAME       create it in that network namespace; the device stays here\n"
		"  --address CIDR     give it an address, such as 10.0.0.1/24; may be repeated\n"
		"  --mode MODE        connected (MTU 65520) or datagram (MTU 2044)\n"
		"  --pkey N           the partition, which names the broadcast group (0xffff)\n"
		"  --gid N            the index of the device's address to use (0)\n"
		"  --tune KEY=VALUE   mtu, neighbours, slots, receives, srq, moderation, idle,\n"
		"                     revalidate; several are parted by commas\n",
	.run = ipoib_main,
};
