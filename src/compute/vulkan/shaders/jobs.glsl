// The third dimension of a grid counts either heads, or the jobs of a list: experts, each with its own rows.
struct Job {
  uint64_t weights;
  uint first, count, expert, head;
};
layout(buffer_reference, buffer_reference_align = 8) buffer Jobs { Job at[]; };

Job own_job(uint64_t jobs, uint tokens, Rows any) {
  const Job listed = Jobs(readable(jobs, 24 * gl_WorkGroupID.z, any)).at[0];
  return jobs != 0 ? listed : Job(0, 0, tokens, 0, gl_WorkGroupID.z);
}
