#include "wire/by_hand.h"

#include "msg/wire/frame.h"

void write_record(int fd, const struct record *record)
{
	uint8_t bytes[RECORD_MAX];

	tcp_write(fd, bytes, record_encode(bytes, record));
}

/* Over tcp, frames may come before a goodbye. */
static void skip_frame(int fd, const uint8_t *start)
{
	const size_t rest = FRAME_HEADER - RECORD_HEADER + get_le32(start + 4);

	assert_int_equal(tcp_read(fd, buffer_blank(rest), rest), rest);
}

struct record read_record(int fd)
{
	uint8_t bytes[RECORD_MAX];
	struct record record;

	for (;; skip_frame(fd, bytes)) {
		assert_int_equal(tcp_read(fd, bytes, RECORD_HEADER), RECORD_HEADER);
		if (bytes[0] != FRAME_MAGIC)
			break;
	}

	const size_t size = get_le16(bytes + 6);

	assert_in_range(size, 1, RECORD_MAX - RECORD_HEADER);
	assert_int_equal(tcp_read(fd, bytes + RECORD_HEADER, size), size);
	assert_true(record_decode(bytes, &record));
	return record;
}

void expect_goodbye(int fd, enum farewell reason)
{
	struct record record;

	do
		record = read_record(fd);
	while (record.type != RECORD_GOODBYE);
	assert_int_equal(record.goodbye.reason, reason);
	tcp_await_hang_up(fd);
	close(fd);
}

int take_call(struct node *client, const struct adv_peer_opts *opts, struct record *hello)
{
	const struct tcp_port port = tcp_listen();

	node_dial(client, port.address, opts);

	const int fd = tcp_accept(port);

	close(port.fd);
	*hello = read_record(fd);
	assert_int_equal(hello->type, RECORD_HELLO);
	return fd;
}

struct record genuine_hello(const struct adv_ep_opts *opts)
{
	struct node *client = node_open(opts);
	struct record hello;

	close(take_call(client, NULL, &hello));
	node_close(client, 0);
	return hello;
}

int call_with(struct node *server, const struct record *record)
{
	const int fd = tcp_dial(server);

	write_record(fd, record);
	return fd;
}

void expect_words(struct node *node, const struct adv_event *event, const char *words)
{
	require(strstr(adv_explain(node->ep, event), words), "\"%s\" does not mention \"%s\"",
		adv_explain(node->ep, event), words);
}
