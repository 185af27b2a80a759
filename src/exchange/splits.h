/* The splits of a dataset, which the names of its files and folders tell. */
#ifndef RT_EXCHANGE_SPLITS_H
#define RT_EXCHANGE_SPLITS_H

#include "exchange/scalars.h"

#define RT_SPLIT_COLUMN "split"
#define RT_SPLIT_WORDS "train|training|validation|valid|val|dev|test|testing|eval|evaluation"

/* The first folder of the path that is named as a split is. It is empty if there is none. */
rt_chars rt_split_of_folder(const char *path);
/* That, or else such a word in the name of a shard. In the form "<split>-00000" it is all before
 * the dash, and `known` is false if that has no such word. */
rt_chars rt_split_of_shard(const char *path, bool *known);

#endif
