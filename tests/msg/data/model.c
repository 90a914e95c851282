/* Random receives, serves, cancels and sends from two peers, against the rule of adv_recv(). */
#include "rig/rig.h"

enum { STEPS = 120, SENDERS = 2, TAGS = 4, BIG = 9 * KIB };

struct message {
	size_t sender, length; /* no two have one length */
	uint64_t tag;
	adv_op send;
	bool waiting;
};

struct taker {
	adv_peer from;
	uint64_t tag, ignore;
	struct receive receive; /* a serve has only the op */
	bool is_serve, posted;
};

struct model {
	struct prng *prng;
	struct node *receiver, *senders[SENDERS];
	adv_peer peers[SENDERS];
	struct message messages[STEPS];
	struct taker takers[2 * STEPS];
	size_t message_count, taker_count;
};

static bool matches(const struct model *model, const struct taker *taker,
		    const struct message *message)
{
	return taker->posted && message->waiting &&
	       (taker->from == ADV_ANY_PEER || taker->from == model->peers[message->sender]) &&
	       ((taker->tag ^ message->tag) & ~taker->ignore) == 0;
}

static void expect_match(struct model *model, struct taker *taker, struct message *message)
{
	struct receive receive = taker->receive;

	if (taker->is_serve) {
		const struct adv_event event = await_event(model->receiver, ADV_EV_MESSAGE);

		assert_int_equal(event.op, taker->receive.op);
		expect_done(model->receiver, event.op, 0);
		receive = receive_served(model->receiver, event.msg, message->length);
	}
	assert_int_equal(expect_message(receive, message->tag, message->length).peer,
			 model->peers[message->sender]);
	expect_done(model->senders[message->sender], message->send, 0);
	taker->posted = message->waiting = false;
}

static struct taker *oldest_taker(struct model *model, const struct message *message, bool serve)
{
	for (size_t i = 0; i < model->taker_count; i++) {
		if (model->takers[i].is_serve == serve &&
		    matches(model, &model->takers[i], message))
			return &model->takers[i];
	}
	return NULL;
}

static void send_one(struct model *model)
{
	struct message *message = &model->messages[model->message_count++];
	const uint64_t arrived = node_counter(model->receiver, "messages_received");

	message->sender = prng_below(model->prng, SENDERS);
	message->length = model->message_count + (prng_one_in(model->prng, 3) ? BIG : 0);
	message->tag = prng_below(model->prng, TAGS);
	message->waiting = true;
	message->send =
		send_message(model->senders[message->sender], message->tag, message->length);

	struct taker *taker = oldest_taker(model, message, false);

	if (!taker)
		taker = oldest_taker(model, message, true);
	if (taker)
		expect_match(model, taker, message);
	else
		poll_until(node_counter(model->receiver, "messages_received") > arrived);
}

static void post_taker(struct model *model, struct taker wanted)
{
	struct taker *taker = &model->takers[model->taker_count++];
	const struct adv_op_opts *opts =
		ADV_OPTS(op, .flags = wanted.is_serve ? ADV_ONCE : 0, .ignore = wanted.ignore);

	*taker = wanted;
	taker->posted = true;
	if (taker->is_serve)
		taker->receive.op =
			adv_serve(model->receiver->ep, taker->from, taker->tag, NULL, opts);
	else
		taker->receive =
			receive_from(model->receiver, taker->from, taker->tag, BIG + STEPS, opts);
	for (size_t i = 0; i < model->message_count; i++) {
		if (matches(model, taker, &model->messages[i]))
			expect_match(model, taker, &model->messages[i]);
	}
}

static struct taker random_taker(struct model *model)
{
	const size_t sender = prng_below(model->prng, SENDERS + 1);
	struct taker taker = { .from = sender < SENDERS ? model->peers[sender] : ADV_ANY_PEER };

	taker.tag = prng_below(model->prng, TAGS);
	taker.ignore = prng_one_in(model->prng, 2) ? 0 : prng_below(model->prng, TAGS);
	taker.is_serve = prng_one_in(model->prng, 4);
	return taker;
}

static void cancel_taker(struct model *model, struct taker *taker)
{
	if (taker->posted)
		expect_cancel(model->receiver, taker->receive.op);
	taker->posted = false;
}

static void play(struct model *model)
{
	for (int step = 0; step < STEPS; step++) {
		if (prng_one_in(model->prng, 10))
			cancel_taker(model, &model->takers[prng_below(model->prng, STEPS / 2)]);
		else if (prng_one_in(model->prng, 2))
			send_one(model);
		else
			post_taker(model, random_taker(model));
	}
	for_each(taker, model->takers)
		cancel_taker(model, taker);
	for_each(message, model->messages) {
		if (message->waiting)
			post_taker(model, (struct taker){ .ignore = ADV_ANY_TAG });
	}
}

MSG_TEST(matching_agrees_with_the_model)
{
	struct prng prng = prng_seeded();
	struct model empty = { .prng = &prng, .receiver = node_open(NULL) };

	for (size_t i = 0; i < SENDERS; i++) {
		empty.senders[i] = node_join(empty.receiver, TUNE("eager=4k"));
		empty.peers[i] = empty.receiver->peer;
	}
	for (int game = 0; game < 20; game++) {
		struct model model = empty;

		play(&model);
		buffers_free();
	}
}
