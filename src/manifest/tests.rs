use serde_json::json;

use crate::k8s::set::Set;
use crate::k8s::size::Size;
use crate::k8s::size::typed::SizeSpec;

use crate::manifest::*;

const DB: &str = "\
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db
spec:
  serviceName: db
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        resources:
          requests:
            storage: 2Gi
";

fn parse(bytes: impl AsRef<[u8]>) -> Result<Vec<Manifest>, UsageError> {
    let mut harvest = Manifests { input: "db.yaml".into(), ..Manifests::default() };
    harvest.take_file("db.yaml", &input::decode(bytes.as_ref()))?;
    harvest.with_volumes()
}

fn as_json() -> Value {
    crate::text::yaml::from_slice(DB.as_bytes()).unwrap()
}

fn one(text: &str) -> Manifest {
    parse(text).unwrap().remove(0)
}

#[test]
fn files_as_people_save_them_read_the_same() {
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| Vec::from_iter(text.encode_utf16().flat_map(unit));
    let (windows, object) = (format!("\u{feff}{}", DB.replace('\n', "\r\n")), as_json());
    let service = json!({"apiVersion": "v1", "kind": "Service"});
    let kruise = DB.replace("apps/v1", "apps.kruise.io/v1beta1");
    let texts = [
        windows.clone(),
        DB.replace('\n', "\r"),
        format!("%YAML 1.1\n---\n# Source: a\n---\n\n--- # the set\n{DB}...\n---\n{service}\n---"),
        format!("Pulled: charts/db:1\nDigest: sha256:0\n---\n{kruise}---\n\u{feff}{DB}"),
        format!("x: &big {{storage: 2Gi}}\n{}", DB.replace("storage: 2Gi", "<<: *big")),
        format!("{DB}            storage: 2Gi\n").replacen("2Gi", "1Gi", 1),
        DB.replace("2Gi", "\"2Gi\" # was 1Gi"),
        DB.replace("2Gi", "2147483648"),
        DB.replace("2Gi", "'2048Mi'"),
        format!("{service}\n{object:#}"),
        format!("--- {object}"),
        format!("{object:#}").replace("  ", "\t"),
        format!("{object:#}").replace('"', ""),
        json!([service, object]).to_string(),
        json!({"kind": "List", "items": [service, object]}).to_string(),
        json!({"kind": "StatefulSetList", "items": [{"metadata": object["metadata"], "spec": object["spec"]}]}).to_string(),
    ];
    let encoded = [
        utf16(&windows, u16::to_le_bytes),
        utf16(&windows, u16::to_be_bytes),
        utf16(DB, u16::to_le_bytes),
        [b"# gr\xF6\xDFer\n", DB.as_bytes()].concat(),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain(encoded) {
        let text = String::from_utf8_lossy(&bytes);
        let sets = parse(&bytes).unwrap_or_else(|error| panic!("{error}:\n{text}"));
        let read: Vec<_> =
            sets.iter().map(|set| (&*set.target.name, set.sizes(None).unwrap()["data"])).collect();
        assert_eq!(read, [("db", SizeSpec::Exactly(Size::gi(2)))], "{text}");
    }
}

#[test]
fn a_broken_file_gets_its_document_line_and_cause() {
    let second = |text: String| format!("---\nkind: Service\n---\n# Source: db\n{text}");
    for (text, complaint) in [
        (second(DB.replace("  serviceName: db", "  serviceName: a: b")), "db.yaml, document 2, line 10: "),
        (second(DB.replace("2Gi", "*gone")), "document 2, line 17: "),
        (second(DB.replace("2Gi", "2GB")), "document 2, line 5: statefulset/db: template \"data\": \"2GB\""),
        ("{\"kind\": \"Service\"}\n{\n\"kind\" 1}".into(), "document 2, line 3: expected `:`"),
        (DB.replace("2Gi", "+50%"), "is not a size"),
        (DB.replace("2Gi", "{{ .Values.size }}"), "line 13: "),
        (DB.replace("storage: 2Gi", "size: 2Gi"), "has no resources.requests.storage"),
        (DB.replace("name: db", "name: no"), "put it in quotes"),
        (DB.replace("name: db", "name: ../db"), "not a valid name"),
        (DB.replace("StatefulSet", "Statefulset"), "its kind is \"Statefulset\""),
        (DB.replace("    - metadata", "      metadata"), "is not a list"),
        (DB.replacen(": ", ":\u{a0}", 1), "line 1: a no-break space"),
        (format!("```yaml\n{DB}```"), "line 1: this is a Markdown fence"),
        (
            format!("{:#}", as_json()).replacen('\n', "\n  // the set\n", 1),
            "line 2: JSON cannot have comments",
        ),
        ("no such chart".into(), "not a Kubernetes object"),
        ("---\n# nothing\n".into(), "db.yaml is empty"),
        ("kind: Service".into(), "no StatefulSet or claim in db.yaml"),
    ] {
        let error = parse(&text).unwrap_err().to_string();
        assert!(error.contains(complaint) && !error.contains(" at line"), "{error}:\n{text}");
    }
}

#[test]
fn runaway_nesting_and_aliases_are_refused() {
    let laughs = |levels: usize, leaf: &str| {
        let level = |n: usize| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 10].join(","));
        format!("a0: &a0 {leaf}\n{}", (1..=levels).map(level).collect::<String>())
    };
    let long = "x".repeat(100_000);
    for text in [
        format!("a: {}", "[".repeat(100_000)),
        "- ".repeat(100_000),
        laughs(12, "x"),
        laughs(4, &long),
        format!("{}---\n", laughs(1, &long)).repeat(20),
    ] {
        let error = parse(&text).unwrap_err().to_string();
        assert!(error.contains(crate::text::yaml::RUNAWAY), "{error}");
    }
}

/// Returns `DB` as the API server would return it, with this size.
fn live(size: &str) -> Set {
    let mut set = as_json();
    set["spec"]["podManagementPolicy"] = "OrderedReady".into();
    set["spec"]["revisionHistoryLimit"] = 10.into();
    set["spec"]["volumeClaimTemplates"] = json!([{
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": "data", "creationTimestamp": null},
        "spec": {"resources": {"requests": {"storage": size}}, "volumeMode": "Filesystem"},
        "status": {"phase": "Pending"},
    }]);
    Set::of(set)
}

#[test]
fn a_new_size_must_be_sound_but_the_present_one_is_let_be() {
    let odd = one(&DB.replace("2Gi", "10.1Gi"));
    assert!(odd.sizes(Some(&live("10844792422400m"))).is_ok());
    assert!(odd.sizes(Some(&live("1Gi"))).unwrap_err().to_string().contains("not a whole number of bytes"));
}

#[test]
fn defaults_blanks_and_mutable_fields_are_no_conflict() {
    let blank = DB.replace("name: data", "name: data\n        labels: {}\n        annotations:");
    let manifest =
        one(&blank.replace("serviceName: db", "serviceName: db\n  replicas: 5\n  revisionHistoryLimit: 3"));
    assert_eq!(manifest.conflict(&live("1Gi"), Some(33)), None);
    assert!(manifest.conflict(&live("1Gi"), Some(32)).unwrap().message.contains("spec.revisionHistoryLimit"));
}

#[test]
fn every_other_immutable_field_is_named() {
    for (from, to, named) in [
        ("serviceName: db", "serviceName: headless", "changes spec.serviceName,"),
        (
            "serviceName: db",
            "serviceName: db\n  podManagementPolicy: Parallel",
            "changes spec.podManagementPolicy,",
        ),
        ("serviceName: db", "serviceName: db\n  selector: {matchLabels: {a: b}}", "changes spec.selector,"),
        (
            "name: data",
            "name: data\n        labels: {chart: db-2}",
            "spec.volumeClaimTemplates[0].metadata.labels,",
        ),
        ("resources:", "storageClassName: gp3\n        resources:", "[0].spec.storageClassName"),
        ("resources:", "storageClassName: ''\n        resources:", "[0].spec.storageClassName"),
        ("name: data", "name: disk", "([disk], not [data])"),
    ] {
        let note = one(&DB.replace(from, to)).conflict(&live("1Gi"), None).unwrap();
        assert!(note.message.contains(named), "{}", note.message);
    }
}

#[test]
fn a_short_text_that_would_fill_the_memory_is_refused() {
    // Each map holds the next, which is the most memory that a byte of text can ask for.
    let maps = |count: usize| {
        format!("[{}0]", format!("{}0{},", "{\"\":".repeat(20), "}".repeat(20)).repeat(count / 20))
    };
    let config_map = |count| format!("{{\"kind\": \"ConfigMap\", \"data\": {}}}", maps(count));
    let set = |count| format!("{{\"kind\": \"StatefulSet\", \"spec\": {}}}", maps(count));
    for (text, complaint) in [
        (config_map(900_000), documents::TOO_MANY_VALUES),
        (config_map(100_000).repeat(9), documents::TOO_MANY_VALUES),
        (format!("{{\"kind\": \"List\", \"items\": [{}]}}", config_map(900_000)), documents::TOO_MANY_VALUES),
        ("{}".repeat(1_000_001), documents::TOO_MANY_VALUES),
        (set(60_000), "larger than an API server would accept"),
    ] {
        let error = parse(&text).unwrap_err().to_string();
        assert!(error.contains(complaint), "{error}");
    }
    let long = format!(
        "kind: ConfigMap\nx: &x {{1: ~, y: 1.5}}\nz: {{<<: *x}}\ndata: {}\n---\n{DB}",
        "x".repeat(2 << 20)
    );
    assert_eq!(one(&long).target.name, "db");
}

#[test]
fn a_claim_with_another_class_or_access_mode_gets_the_copy_that_makes_it_match() {
    let live = json!({"spec": {"accessModes": ["ReadWriteOnce"], "storageClassName": "disk"}});
    let copy = |spec: &str| {
        let text = format!(
            "kind: PersistentVolumeClaim\nmetadata: {{name: files}}\nspec: {{resources: {{requests: {{storage: 1Gi}}}}, {spec}}}"
        );
        let note = one(&text).claim_conflict(&crate::k8s::claim::Claim::of(live.clone())).unwrap();
        note.suggestions.first().map(|suggestion| suggestion.command.words.join(" ")).unwrap_or_default()
    };
    assert!(
        copy("accessModes: [ReadWriteMany], storageClassName: nfs")
            .ends_with("--class=nfs --access-mode=ReadWriteMany")
    );
    assert_eq!(copy("accessModes: [ReadWriteMany], volumeMode: Block"), "");
}
