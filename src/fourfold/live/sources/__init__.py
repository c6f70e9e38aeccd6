"""Where `watch` gets its events.

A *source* is a followed file, a pipe or a broker, and its *position* is how far it has been read.
It cuts what comes into whole records, and the decoders of `io.text` make them columns, as they do
for `eval`. An event that cannot be read is *malformed*: it is counted, reported and passed over.
Events that left a source unread are *lost*, or are a *gap* if their number is unknown. A *trouble*
is whatever keeps a source from being read in full just now.

A *log* is a followed file with the *parts* that rotation has made of it.
"""
