"""A small transformer that generates tokens in a loop, with its cache in the usual forms."""

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

from tests.precision.models import weights

CACHES = ("stacked", "padded", "growing")
END, HEADS, LAYERS, PROMPT = 1, 4, 2, 5


class Decoder(tf.Module):
    """Its table of embeddings is its output layer too."""

    def __init__(self, cache, width=64, words=200, length=40):
        self.cache, self.width, self.length = cache, width, length
        self.table = tf.Variable(weights(0, words, width) * np.float32(words**0.5))
        shapes = (width, 3 * width), (width, 4 * width), (4 * width, width)
        self.layers = [
            [tf.Variable(3 * weights(10 * n + at, *shape)) for at, shape in enumerate(shapes)]
            for n in range(1, LAYERS + 1)
        ]

    def step(self, ids, attend):
        """The next tokens. `attend` is given a layer's number, its queries, keys and values."""
        x = tf.gather(self.table, ids)
        for n, (mixing, up, down) in enumerate(self.layers):
            heads = [-1, ids.shape[1], HEADS, self.width // HEADS]
            parts = (tf.reshape(part, heads) for part in tf.split(_normed(x) @ mixing / 3, 3, -1))
            x += tf.reshape(attend(n, *parts), [-1, ids.shape[1], self.width])
            x += tf.tanh(_normed(x) @ up) @ down
        logits = tf.matmul(_normed(-x), self.table, transpose_b=True)  # No token repeats itself.
        return tf.argmax(logits[:, -1], -1, tf.int32)

    def generate(self, ids):
        pairs = []

        def read_prompt(_, q, k, v):
            pairs.append((k, v))
            return _attention(q, k, v)

        token, room = self.step(ids, read_prompt), [[0, 0], [0, self.length], [0, 0], [0, 0]]
        if self.cache == "stacked":
            cache = tf.stack([tf.stack([tf.pad(x, room) for x in kv], 1) for kv in pairs], 1)
        elif self.cache == "padded":
            cache = [tf.stack([_by_head(tf.pad(x, room)) for x in kv]) for kv in pairs]
        else:
            cache = [[*kv] for kv in pairs]

        def body(at, done, tokens, cache):
            new, seen = [], tf.range(PROMPT + self.length) < at
            update = {"stacked": _stacked, "padded": _padded, "growing": _growing}[self.cache]

            def attend(n, *qkv):
                own = cache[:, n] if self.cache == "stacked" else cache[n]
                y, own = update(own, at, seen, *qkv)
                new.append(own)
                return y

            token = tf.where(done, END, self.step(tokens[:, -1][:, None], attend))
            cache = tf.stack(new, 1) if self.cache == "stacked" else new
            return at + 1, done | (token == END), tf.concat([tokens, token[:, None]], 1), cache

        def shape(x):
            return tf.TensorShape(
                [None, None, *x.shape[2:]] if self.cache == "growing" else x.shape
            )

        shapes = (
            *map(tf.TensorShape, ([], [None], [None, None])),
            tf.nest.map_structure(shape, cache),
        )
        return tf.while_loop(
            lambda at, done, *_: (at < PROMPT + self.length) & ~tf.reduce_all(done),
            body,
            (PROMPT, token == END, token[:, None], cache),
            shapes,
        )[2]

    def save(self, folder):
        spec = tf.TensorSpec([None, PROMPT], tf.int32, "ids")
        serve = tf.function(lambda ids: {"tokens": self.generate(ids)}, autograph=False)
        tf.saved_model.save(self, str(folder), serve.get_concrete_function(spec))
        return folder


def _normed(x):
    return x * tf.math.rsqrt(tf.reduce_mean(tf.square(x), -1, keepdims=True) + 1e-6)


def _by_head(x):
    return tf.transpose(x, [0, 2, 1, 3])


def _hiding(seen):
    return tf.where(seen, 0.0, -1e9)


def _attention(q, k, v, bias=0.0):
    shares = tf.nn.softmax(tf.einsum("bkhd,bqhd->bhqk", k, q) + bias)
    return tf.einsum("bhqk,bkhd->bqhd", shares, v)


def _stacked(cache, at, seen, q, k, v):
    k, v = (xla.dynamic_update_slice(cache[:, n], x, [0, at, 0, 0]) for n, x in enumerate((k, v)))
    return _attention(q, k, v, _hiding(tf.concat([[True], seen[:-1]], 0))), tf.stack([k, v], 1)


def _padded(cache, at, seen, q, k, v):
    k, v = (
        tf.concat([old, _by_head(x)], -2) for old, x in zip(tf.unstack(cache), (k, v), strict=True)
    )
    scores = tf.matmul(_by_head(q), k, transpose_b=True) + _hiding(tf.concat([seen, [True]], 0))
    both = tf.stack([k, v])
    cache = xla.dynamic_update_slice(both[:, :, :, :-1], both[:, :, :, -1:], [0, 0, 0, at, 0])
    return _by_head(tf.nn.softmax(scores) @ v), tf.ensure_shape(cache, [2, None, *cache.shape[2:]])


def _growing(cache, at, seen, q, k, v):
    k, v = (tf.concat(pair, 1) for pair in zip(cache, (k, v), strict=True))
    return _attention(q, k, v), [k, v]


def prompts(count, rows=1, seed=0):
    rng = np.random.default_rng(seed)
    return [{"ids": rng.integers(2, 200, (rows, PROMPT), np.int32)} for _ in range(count)]
