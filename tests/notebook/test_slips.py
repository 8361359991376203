def test_one_percent_sign_above_a_body_is_explained(kernel):
    outputs = kernel.run("%flow job\neach([1]):\n    str")
    assert outputs.status == "error"
    assert "Write: %%flow job\n    %flow job\n    ^" in outputs.printed + outputs.error


def test_a_first_line_alone_is_the_empty_flow(kernel):
    for source in ("%%flow job", "%%flow job\n", "%%flow job --no-run"):
        outputs = kernel.run(source)
        assert outputs.status == "ok", outputs.printed + outputs.error
        assert kernel.value("list(job.graph.steps)") == []


def test_a_resume_is_advised_only_for_a_mend_that_it_takes(kernel):
    kernel.run("def field(row, name): return row[name]")
    mistyped = "%%flow job{}\neach([{{'Sex': 1}}]):\n    field('{}')\ncollect"
    error = kernel.run(mistyped.format("", "Sxe")).error
    assert "line 3: 'Sxe' is written here. Write: field('Sex')" in error
    assert "repeats all finished work" in error
    assert "--resume" not in error
    assert kernel.run(mistyped.format("", "Sex")).status == "ok"

    in_a_lambda = "%%flow job{}\neach([{{'Sex': 1}}]):\n    map(lambda row: row['{}'])\ncollect"
    assert "%%flow job --resume" in kernel.run(in_a_lambda.format("", "Sxe")).error
    assert kernel.run(in_a_lambda.format(" --resume", "Sex")).status == "ok"
    assert kernel.value("job.last.value") == [1]
