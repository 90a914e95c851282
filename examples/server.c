/* Echoes small messages from anyone. Usage: server [HOST:PORT] */
#include <adverb.h>
#include <err.h>

int main(int argc, char **argv)
{
	struct adv_ep *ep;
	struct adv_event ev;
	char address[ADV_ADDR_MAX];

	if (adv_open(argc > 1 ? argv[1] : "127.0.0.1:7471", NULL, &ep) < 0 ||
	    adv_address(ep, address, sizeof(address)) < 0 ||
	    adv_serve(ep, ADV_ANY_PEER, 1, NULL, NULL) < 0)
		errx(1, "%s", adv_last_error());
	warnx("listening on %s", address);
	while (adv_poll(ep, &ev, 1, ADV_FOREVER) >= 0) {
		if (ev.type != ADV_EV_MESSAGE)
			continue;
		if (ev.len > ADV_SMALL)
			warnx("request too long");
		else if (adv_send(ep, ev.peer, 2, ev.data, ev.len, NULL, NULL) < 0)
			warnx("no reply sent: %s", adv_last_error());
		adv_msg_free(ep, ev.msg);
	}
	return adv_close(ep, ADV_SEC) < 0;
}
