from concurrent.futures import ThreadPoolExecutor

from estkit.data import infer_schema, notices, read_typed

TITLED = "Sales\nx,z,y\n1,2,a\n2,5,b\n"


def test_each_call_warns_once(files, caplog):
    path = files.write(TITLED)
    schema = infer_schema(path, label="y")
    assert len(caplog.messages) == 1
    first, second = read_typed(path, schema), read_typed(path, schema)
    next(first), next(second)
    assert len(caplog.messages) == 3


def test_a_block_covers_inner_blocks_and_the_readers_made_in_it(files, caplog):
    path = files.write(TITLED)
    with notices.once():
        batches = read_typed(path, infer_schema(path, label="y"))
    with ThreadPoolExecutor() as pool:
        assert len(pool.submit(list, batches).result()) == 1
    assert len(caplog.messages) == 1
    infer_schema(path, label="y")
    assert len(caplog.messages) == 2
