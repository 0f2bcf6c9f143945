//! A mistake in a rules file names its line, and suggests what was meant.

use crate::support::TestDirectory;

#[test]
fn mistake_names_its_line_and_its_correction() {
    let directory = TestDirectory::new();
    for (text, expected) in [
        ("min_peek = 2", "3: the key min_peek is unknown: did you mean min_peak?"),
        ("Cooldown = '1s'", "3: the key Cooldown is unknown: did you mean cooldown?"),
        ("peak = 2", "3: the key peak is unknown: did you mean min_peak?"),
        ("fifo = true", "3: the key fifo is unknown: did you mean order?"),
        ("colour = 1", "3: the key colour is unknown: expected one of capacity, cooldown, served"),
        ("request = 'boat'", "3: the key request belongs in a [[line]]"),
        ("order = 'fifo'", "3: unknown variant `fifo`, expected `causal`"),
        ("\nmin_peak = 3", "4: min_peak is 3, but must be from 1 to the capacity of one instance, 2"),
        ("ranks = '1-4'", "3: ranks is \"1-4\", but must list ranks and ranges"),
        ("requires = 'port'", "3: requires is \"port\", but must name another resource"),
        ("group_size = 0", "3: group_size is 0"),
        ("[resources.port]", "3: the key resources is unknown: did you mean resource?"),
        ("[resource.port]", "3: [resource.port] has no capacity"),
        ("[line]\nmatch = 'a'", "3: line must be written [[line]]"),
        ("[agreement]\nranks = '1'", "4: agreement must be written [agreement.NAME]"),
        ("[tags]\nREQUEST = 'one'", "4: the tag REQUEST is no integer"),
        ("[tags]\nREQUEST = 1", "4: the tag REQUEST is no integer"),
        ("[[line]]\npattern = 'a'", "4: the key pattern is unknown: did you mean match?"),
        ("[[line]]\nmatch = 'a'\ncapacity = 1", "5: the key capacity belongs in a [resource.NAME]"),
        ("[[line]]\nmatch = 'a'\nenter = 'baot'", "5: there is no [resource.baot]: did you mean boat?"),
        ("[[line]]\nmatch = '(?<unit>a)'", "4: the group (?<unit>…) is unknown: did you mean units?"),
        ("[[line]]\nmatch = 'a'\ninstance = 'rnak + 1'", "5: instance uses rnak, which is unknown: did you mean rank?"),
        ("[[line]]\nmatch = 'a'\ninstance = '(rank'", "5: instance is not a valid expression"),
        ("[[line]]\nmatch = 'a'\nenter = 'boat'\noptional = true", "6: optional applies only"),
        ("[agreement.leader]\n[[line]]\nmatch = 'a'\ndecide = 'leader'", "5: decide needs a value"),
    ] {
        directory.write_file("rules.toml", format!("[resource.boat]\ncapacity = 2\n{text}\n"));
        directory.run_gildia("audit trace --rules rules.toml").assert_usage_error(&format!("rules.toml:{expected}"));
    }
}
