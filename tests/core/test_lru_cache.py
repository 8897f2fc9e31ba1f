from smallfm.core.caching import LRUCache


def test_the_result_cache_evicts_the_least_recently_used():
    cache, computed = LRUCache(2), []
    for key in "abacab":
        cache.get_or_compute(key, (), lambda key=key: computed.append(key) or key)
    assert computed == list("abcb")
