/* A node in a child process. Start children before opening nodes, for the sanitizers' sake. */
#pragma once

#include "rig/node.h"
#include "support/peer.h"

/* Runs in the child once its node is connected. The node closes when it returns. */
typedef void remote_body(struct node *node, struct peer *parent, void *argument);

/* A child that is still there when the test ends is killed. */
struct peer *remote_start(remote_body *body, void *argument);
/* These connect the child to `node`, and set node->peer. */
void remote_dial(struct peer *child, struct node *node);
void remote_accept(struct peer *child, struct node *node);

/* Like peer_await(), but keeps this process's nodes polled. */
void remote_await(struct peer *other);
/* Kills and reaps a child that may have ended by itself. */
void remote_discard(struct peer *child);
