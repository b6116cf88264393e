import numpy  # noqa: F401 (it loads BLAS)
import threadpoolctl

from lyapswitch.synthesis.threads import one_blas_thread


def threads():
    return {pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"}


def test_calls_that_overlap_leave_blas_as_it_was():
    with threadpoolctl.threadpool_limits(2, "blas"):
        before, first, second = threads(), one_blas_thread(), one_blas_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert 2 in before and 1 in threads()
        second.__exit__(None, None, None)
        assert threads() == before
