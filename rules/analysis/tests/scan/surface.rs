use crate::{format_entries, scan_project};

#[test]
fn extracts_forms_with_fields_labels_and_rules() {
    let scan = scan_project(
        r#"--- locales/en.json
        { "fields": { "city": "City" } }
        --- a.tsx
        const schema = z.object({ email: z.string().email(), bio: z.string().max(160).optional(), id: z.string() });
        export const A = () => <form onSubmit={send}>
          <h2>Terms &amp; details</h2>
          <label>Name <input name="name" required maxLength={20} /></label>
          <input type="checkbox" id="agree" /><label htmlFor="agree">I agree</label>
          <Input label="Email" type="email" {...register("email", { required: true })} />
          <Form.Field name="city" render={() => <><Form.Label>{t("fields.city")}</Form.Label><Select /></>} />
          <input type="hidden" name="token" />
          <button type="button" data-testid={`back-${id}`}>Back</button>
          <Button>{saving ? "Saving" : "Save"}</Button>
        </form>;"#,
    );
    let surface = &scan["files"][0]["surface"];
    assert_eq!(format_entries(&surface["forms"], &["owner", "submit"]), ["A Save"]);
    assert_eq!(
        format_entries(&surface["forms"][0]["fields"], &["name", "label", "type", "rules"]),
        [
            "name Name text [required,maxLength 20]",
            "agree I agree checkbox []",
            "email Email email [required]",
            "city City select []"
        ]
    );
    assert_eq!(
        format_entries(&surface["schemas"], &["fields"]),
        ["[[email,[email,required]],[bio,[maxLength 160,optional]]]"]
    );
    assert_eq!(format_entries(&surface["testIds"], &["name"]), ["back-{id}"]);
    assert_eq!(format_entries(&surface["labels"], &["kind", "text"])[0], "heading Terms & details");
}

#[test]
fn extracts_requests_links_and_messages() {
    let scan = scan_project(
        r#"--- a.tsx
        const BASE = "/api";
        export function A() {
          fetch(`${BASE}/posts/${post.id}`, { method: "delete" });
          axios.post("/login", body); useSWR(ready && "/api/me"); trpc.post.add.useMutation();
          gql`mutation Pay { pay }`; supabase.from("notes").insert({});
          params.get("page"); cache.delete(key); app.get("/served", () => {});
          toast.success("Saved"); toast({ title: "Not saved", variant: "destructive" });
          router.push("/done");
          return <Link href={"/posts/" + id}>Read <b>more</b></Link>;
        }
        --- b.ts
        "use server";
        export type Input = {};
        export async function archivePost() {}"#,
    );
    let surface = &scan["files"][0]["surface"];
    assert_eq!(
        format_entries(&surface["apiCalls"], &["method", "url"]),
        [
            "DELETE /api/posts/{id}",
            "POST /login",
            "GET /api/me",
            "MUTATION post.add",
            "MUTATION Pay",
            "MUTATION notes.insert"
        ]
    );
    assert_eq!(
        format_entries(&surface["links"], &["to", "text"]),
        ["/done", "/posts/{id} Read more"]
    );
    assert_eq!(
        format_entries(&surface["labels"], &["kind", "text"]),
        ["success Saved", "error Not saved"]
    );
    assert_eq!(
        format_entries(&scan["files"][1]["surface"]["apiCalls"], &["method", "url"]),
        ["ACTION archivePost"]
    );
}
