#include "ipoib/neighbour.h"

#include "ipoib/interface.h"
#include "util/error.h"

#include <stdlib.h>

enum { QUESTIONS_MAX = 8, QUEUE_MAX = 8, ALL_QUEUES_MAX = 48 };

#define QUESTION_INTERVAL (400 * MILLISECOND)

int neighbours_open(struct interface *interface)
{
	struct neighbours *table = &interface->neighbours;
	const size_t size = interface->settings.neighbours;

	table->entries = calloc(size, sizeof(*table->entries));
	table->buckets = calloc(size, sizeof(*table->buckets));
	if (!table->entries || !table->buckets)
		return fail(ENOMEM, "no memory for %zu neighbours", size);
	for (size_t i = 0; i < size; i++)
		list_append(&table->spare, &table->entries[i].by_age);
	return 0;
}

static struct list *bucket_of(struct interface *interface, const struct ip_address *ip)
{
	return &interface->neighbours.buckets[ip_hash(ip) % interface->settings.neighbours];
}

static struct neighbour *find(struct interface *interface, const struct ip_address *ip)
{
	list_for_each(struct neighbour, neighbour, bucket_of(interface, ip), in_bucket)
		if (ip_equals(&neighbour->ip, ip))
			return neighbour;
	return NULL;
}

static struct packet *take_oldest(struct neighbour *neighbour)
{
	struct packet *packet = list_first(&neighbour->queue, struct packet, node);

	list_remove(&neighbour->queue, &packet->node);
	neighbour->queued--;
	neighbour->interface->neighbours.queued--;
	return packet;
}

static void drop_oldest(struct neighbour *neighbour)
{
	neighbour->interface->counters.dropped_no_neighbour++;
	packet_free(take_oldest(neighbour));
}

/* Sends the queued frames again. Some may come back to the queue. */
static void release_queue(struct neighbour *neighbour)
{
	for (unsigned left = neighbour->queued; left > 0 && neighbour->queued > 0; left--)
		output_resend(neighbour->interface, take_oldest(neighbour));
}

void neighbour_hold(struct neighbour *neighbour, struct packet *packet)
{
	struct neighbours *table = &neighbour->interface->neighbours;

	if (neighbour->queued == QUEUE_MAX)
		drop_oldest(neighbour);
	list_for_each(struct neighbour, other, &table->by_age, by_age) {
		if (table->queued < ALL_QUEUES_MAX)
			break;
		if (other->queued > 0)
			drop_oldest(other);
	}
	list_append(&neighbour->queue, &packet->node);
	neighbour->queued++;
	table->queued++;
}

static void forget_link(struct neighbour *neighbour)
{
	struct channel *channel = neighbour->channel;

	datagram_forget_route(neighbour->interface, &neighbour->ah);
	neighbour->channel = NULL;
	if (channel && --channel->neighbours == 0)
		channel_close(channel);
}

static void forget(struct neighbour *neighbour)
{
	struct interface *interface = neighbour->interface;
	struct neighbours *table = &interface->neighbours;

	while (neighbour->queued > 0)
		drop_oldest(neighbour);
	forget_link(neighbour);
	timer_stop(&interface->timers, &neighbour->asking);
	list_remove(bucket_of(interface, &neighbour->ip), &neighbour->in_bucket);
	list_remove(&table->by_age, &neighbour->by_age);
	list_append(&table->spare, &neighbour->by_age);
	table->count--;
}

void neighbours_close(struct interface *interface)
{
	list_for_each(struct neighbour, neighbour, &interface->neighbours.by_age, by_age)
		forget(neighbour);
	free(interface->neighbours.entries);
	free(interface->neighbours.buckets);
}

static struct neighbour *make(struct interface *interface, const struct ip_address *ip)
{
	struct neighbours *table = &interface->neighbours;

	if (list_empty(&table->spare)) {
		interface->counters.evictions++;
		forget(list_first(&table->by_age, struct neighbour, by_age));
	}

	struct neighbour *neighbour = list_first(&table->spare, struct neighbour, by_age);

	list_remove(&table->spare, &neighbour->by_age);
	*neighbour = (struct neighbour){ interface, .ip = *ip };
	list_append(bucket_of(interface, ip), &neighbour->in_bucket);
	list_append(&table->by_age, &neighbour->by_age);
	table->count++;
	return neighbour;
}

/* Sends to the asker, or if that is NULL to the message's group. */
static void say(struct interface *interface, const struct discovery *message,
		struct neighbour *asker)
{
	const struct ip_address group = discovery_group(message);
	struct packet *packet = packet_take(&interface->small);

	if (!packet)
		return;
	packet->length =
		(uint32_t)discovery_encode(packet->bytes, message, asker ? &asker->link : NULL);
	if (asker)
		datagram_send(interface, asker, packet);
	else
		datagram_send_to_group(interface, &group, packet);
}

/* Of the host's addresses of that version, the one that is most like `ip`; NULL if there is none.
 */
static const struct ip_address *source_for(const struct host *host, const struct ip_address *ip)
{
	const struct ip_address *best = NULL;
	size_t longest = 0;

	for (size_t i = 0; i < host->addresses.count; i++) {
		const struct ip_address *each = &host->addresses.each[i];
		size_t common = 0;

		while (common < sizeof(*ip) && each->bytes[common] == ip->bytes[common])
			common++;
		if (ip_is_ipv4(each) == ip_is_ipv4(ip) && (!best || common > longest)) {
			best = each;
			longest = common;
		}
	}
	return best;
}

/* Always asks the group: a neighbour that has restarted no longer has the QP that we know. */
static void ask(struct timer *timer)
{
	struct neighbour *neighbour = container_of(timer, struct neighbour, asking);
	struct interface *interface = neighbour->interface;
	const struct ip_address *source = source_for(&interface->host, &neighbour->ip);

	if (neighbour->questions++ == QUESTIONS_MAX) {
		forget(neighbour);
		return;
	}
	timer_start(&interface->timers, timer, clock_after(QUESTION_INTERVAL), ask);
	interface->counters.solicitations++;
	if (source)
		say(interface,
		    &(struct discovery){ true, *source, neighbour->ip, true, interface->address },
		    NULL);
}

static void start_asking(struct neighbour *neighbour)
{
	if (neighbour->asking.running)
		return;
	neighbour->questions = 0;
	ask(&neighbour->asking);
}

struct neighbour *neighbour_for(struct interface *interface, const struct ip_address *ip)
{
	struct neighbour *neighbour = find(interface, ip);

	if (!neighbour)
		neighbour = make(interface, ip);
	list_remove(&interface->neighbours.by_age, &neighbour->by_age);
	list_append(&interface->neighbours.by_age, &neighbour->by_age);
	if (!neighbour->is_resolved ||
	    clock_coarse() - neighbour->heard_at > interface->settings.revalidate)
		start_asking(neighbour);
	return neighbour;
}

static void learn(struct neighbour *neighbour, const struct link_address *link)
{
	if (link_address_compare(&neighbour->link, link) != 0 || !link->takes_connections)
		forget_link(neighbour);
	neighbour->link = *link;
	neighbour->is_resolved = true;
	neighbour->heard_at = clock_coarse();
	timer_stop(&neighbour->interface->timers, &neighbour->asking);
}

void neighbours_take_message(struct interface *interface, const struct discovery *message)
{
	const struct ip_set *ours = &interface->host.addresses;
	const bool is_for_us = message->is_question && ip_set_has(ours, &message->target);
	const bool tells = message->has_link && !ip_is_unspecified(&message->sender);

	if (ip_set_has(ours,
		       &message->sender)) /* a duplicate of ours; answering could go on for ever */
		return;

	struct neighbour *neighbour = tells ? find(interface, &message->sender) : NULL;

	if (!neighbour && tells && is_for_us)
		neighbour = make(interface, &message->sender);
	if (neighbour)
		learn(neighbour, &message->link);
	if (is_for_us) {
		const struct discovery answer = { false, message->target, message->sender, true,
						  interface->address };
		const struct discovery news =
			discovery_announcement(&message->target, &interface->address);

		say(interface, neighbour ? &answer : &news, neighbour);
	}
	if (neighbour)
		release_queue(neighbour);
}

void neighbours_announce(struct interface *interface)
{
	const struct ip_set *ours = &interface->host.addresses;

	for (size_t i = 0; i < ours->count; i++) {
		const struct discovery news =
			discovery_announcement(&ours->each[i], &interface->address);

		if (!ip_set_has(&interface->announced, &ours->each[i]))
			say(interface, &news, NULL);
	}
	interface->announced = *ours;
}

/* Walks the table by index, since sending reorders the list. */
void neighbours_tell(struct interface *interface, const struct channel *channel,
		     enum channel_news news)
{
	struct neighbour *entries = interface->neighbours.entries;

	for (struct neighbour *each = entries; each < entries + interface->settings.neighbours;
	     each++) {
		if (each->channel != channel)
			continue;
		if (news == CHANNEL_IS_UP) {
			release_queue(each);
			continue;
		}
		if (news == CHANNEL_IS_GONE)
			each->channel = NULL;
		else /* it may have restarted; if it answers as before, it is told of the smaller
			MTU */
			each->is_resolved = false;
		if (news == CHANNEL_HAS_FAILED || each->queued > 0)
			start_asking(each);
	}
}
